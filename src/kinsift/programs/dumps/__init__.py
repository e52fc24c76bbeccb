"""Code without a sound header at its start: memory dumps and shellcode."""
