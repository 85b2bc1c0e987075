terraform {
  required_version = ">= 1.5"
}

variable "subnet_id" {
  type = string
}

variable "database_host" {
  type = string
}

module "server" {
  source    = "../../modules/server"
  count     = 2
  name      = "web-${count.index}"
  subnet_id = var.subnet_id
}

resource "terraform_data" "settings" {
  input = "postgres://${var.database_host}/app"
}
