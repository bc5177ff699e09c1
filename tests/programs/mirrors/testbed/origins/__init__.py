"""An origin for each kind of mirror, with the habits of the public one."""
