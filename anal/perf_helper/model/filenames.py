"""The names of the files that are written while collecting and looked for while reading."""

RECORD = "run.json"  # in a run folder
REGION_NAMES = "regions.json"  # in a run folder of --auto
SAMPLE_PLACES = "samples.json"  # in a run folder with samples
OUTPUT = "output.txt"  # in a pass's folder: what the program printed
UNFINISHED = ".partial"  # ends the name of a pass's folder until the pass has finished
SNAPSHOT = ".snapshot"
SNAPSHOT_DRAFT = ".snapshot.new"
