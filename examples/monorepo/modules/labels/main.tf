terraform {
  required_version = ">= 1.5"
}

variable "org" {
  type = string
}

variable "env" {
  type = string
}

variable "stack" {
  type = string
}

output "prefix" {
  value = "${var.org}-${var.env}-${replace(var.stack, "/", "-")}"
}

output "tags" {
  value = { org = var.org, env = var.env, stack = var.stack }
}
