variable "vpc" {
  type = string
}

variable "size" {
  default = "small"
}

variable "password" {
  default   = "correct-horse-battery"
  sensitive = true
}

resource "terraform_data" "server" {
  input = { vpc = var.vpc, size = var.size }
}

resource "terraform_data" "login" {
  input = var.password
}

resource "terraform_data" "certificate" {
  provisioner "local-exec" {
    command = "echo issued once > certificate.pem"
  }
}
