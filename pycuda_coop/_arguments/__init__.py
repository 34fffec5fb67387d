"""Whether a value suits a parameter, and how other libraries' arrays and streams are read."""
