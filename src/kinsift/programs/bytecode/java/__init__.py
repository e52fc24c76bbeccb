"""Java classes and JAR files."""
