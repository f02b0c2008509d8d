"""`reopen(replace=)`: holding a block's new values back, then placing them among the rows."""
