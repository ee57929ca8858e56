"""Results as people read them: statistics, tables, figures, pages and the files that hold them."""
