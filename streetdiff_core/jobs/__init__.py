"""One function and one validated dataclass for each thing that a user does. Steps are put in order only here."""
