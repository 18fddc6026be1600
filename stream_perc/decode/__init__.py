"""Records to labels, rejections and the values of fields. No I/O and no state."""
