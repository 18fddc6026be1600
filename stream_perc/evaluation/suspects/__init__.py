"""The labelled records that are likeliest to be wrong."""
