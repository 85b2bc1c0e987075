terraform {
  required_version = ">= 1.5"
}

variable "servers" {
  type = number
}

variable "port" {
  type    = number
  default = 8080
}

resource "terraform_data" "server" {
  count = var.servers
  input = {
    address   = cidrhost("10.0.1.0/24", count.index + 10)
    user_data = file("${path.module}/cloud-init.yaml")
  }
}

output "port" {
  value = var.port
}
