"""A versioned catalog of archived files, completed and corrected in bulk."""
