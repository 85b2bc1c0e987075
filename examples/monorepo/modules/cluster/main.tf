terraform {
  required_version = ">= 1.5"
  required_providers {
    null = {
      source  = "hashicorp/null"
      version = "~> 3.2"
    }
  }
}

variable "name" {
  type = string
}

variable "instances" {
  type = number
}

variable "settings" {
  type = map(string)
}

resource "null_resource" "instance" {
  count    = var.instances
  triggers = merge(var.settings, { name = "${var.name}-${count.index}" })
}

output "ids" {
  value = null_resource.instance[*].id
}
