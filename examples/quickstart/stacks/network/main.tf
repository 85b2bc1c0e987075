terraform {
  required_version = ">= 1.5"
}

variable "cidr" {
  type = string
}

resource "terraform_data" "subnet" {
  for_each = { public = 0, private = 1 }
  input    = cidrsubnet(var.cidr, 8, each.value)
}

output "subnet_ids" {
  value = { for name, subnet in terraform_data.subnet : name => subnet.id }
}
