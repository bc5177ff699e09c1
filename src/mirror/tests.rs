//! Each table's rows, and the link rewriters.
