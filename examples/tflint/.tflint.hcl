# Add a `plugin` block for each provider's rule set, and run `tflint --init` once to install them.

config {
  disabled_by_default = true
}

rule "terraform_naming_convention" {
  enabled = true
}
