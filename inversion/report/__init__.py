"""What a fit leaves behind: a store, a table, figures and a page."""
