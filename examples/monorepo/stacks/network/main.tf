terraform {
  required_providers {
    random = {
      source  = "hashicorp/random"
      version = "~> 3.6"
    }
  }
}

variable "cidr" {
  type = string
}

variable "region" {
  type = string
}

variable "zones" {
  type = list(string)
}

resource "random_id" "subnet" {
  for_each    = { for index, zone in var.zones : "${var.region}${zone}" => cidrsubnet(var.cidr, 8, index) }
  byte_length = 4
  prefix      = "subnet-"
  keepers     = merge(module.labels.tags, { cidr = each.value })
}

output "subnet_ids" {
  value = [for subnet in random_id.subnet : subnet.hex]
}
