"""The main job: which programs share their authors' own code."""
