"""From a folder of panoramas to a data set (sections III-A and IV-A)."""
