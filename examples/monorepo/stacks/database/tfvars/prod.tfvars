size = "xlarge"
