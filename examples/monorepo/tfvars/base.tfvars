size  = "small"
zones = ["a"]
