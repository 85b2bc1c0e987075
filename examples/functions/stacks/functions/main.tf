terraform {
  required_version = ">= 1.5"
}

variable "names" {
  type = set(string)
}

# Stands for a function in your cloud.
resource "terraform_data" "function" {
  for_each = var.names
  input    = filesha256("${path.module}/../../dist/${each.key}.tar")
}
