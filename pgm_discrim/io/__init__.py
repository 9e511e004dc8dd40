"""Tables, networks and saved models as files."""
