terraform {
  required_version = ">= 1.5"
}

variable "network_id" {
  type = string
}

resource "terraform_data" "app" {
  input = var.network_id
}
