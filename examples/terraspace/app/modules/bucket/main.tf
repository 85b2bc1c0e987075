terraform {
  required_version = ">= 1.5"
}

variable "name" {
  type = string
}

variable "retention_days" {
  type = number
}

resource "terraform_data" "bucket" {
  input = { name = var.name, retention_days = var.retention_days }
}

output "bucket" {
  value = "${var.name}: ${var.retention_days} days"
}
