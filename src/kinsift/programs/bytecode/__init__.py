"""Code for virtual machines: Dalvik, .NET, Java and Python."""
