terraform {
  required_version = ">= 1.5"
}

variable "subnet_id" {
  type = string
}

module "server" {
  source    = "../../modules/server"
  name      = "db"
  subnet_id = var.subnet_id
}

output "host" {
  value = module.server.host
}
