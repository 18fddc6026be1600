"""What `Classifier` runs on."""
