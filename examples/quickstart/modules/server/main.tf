terraform {
  required_version = ">= 1.5"
}

variable "name" {
  type = string
}

variable "subnet_id" {
  type = string
}

locals {
  image = "debian-12" # Change this, and only `database` and `app` are planned again.
}

resource "terraform_data" "server" {
  input = {
    name   = var.name
    image  = local.image
    subnet = var.subnet_id
  }
}

output "host" {
  value = "${var.name}.internal"
}
