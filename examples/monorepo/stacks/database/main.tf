terraform {
  required_providers {
    random = {
      source  = "hashicorp/random"
      version = "~> 3.6"
    }
  }
}

variable "subnet_ids" {
  type = list(string)
}

variable "size" {
  type = string
}

resource "random_password" "admin" {
  length  = 24
  special = false
}

module "cluster" {
  source    = "../../modules/cluster"
  name      = module.labels.prefix
  instances = length(var.subnet_ids)
  settings  = { size = var.size }
}

resource "terraform_data" "schema" {
  input = filesha256("${path.module}/../../build/schema.sql")
}

output "url" {
  value     = "postgres://admin:${random_password.admin.result}@${module.labels.prefix}/main"
  sensitive = true
}
