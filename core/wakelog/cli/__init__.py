"""The `wakelog` command. Its modules parse, call the library and print."""
