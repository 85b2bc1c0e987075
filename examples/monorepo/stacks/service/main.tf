terraform {
  required_providers {
    local = {
      source  = "hashicorp/local"
      version = "~> 2.5"
    }
  }
}

variable "name" {
  type = string
}

variable "replicas" {
  type = number
}

variable "size" {
  type = string
}

variable "zone" {
  type = object({ id = string, name = string })
}

variable "database_url" {
  type      = string
  sensitive = true
}

module "cluster" {
  source    = "../../modules/cluster"
  name      = module.labels.prefix
  instances = var.replicas
  settings  = { size = var.size, host = "${var.name}.${var.zone.name}", zone = var.zone.id }
}

resource "local_sensitive_file" "settings" {
  filename = "${path.module}/out/${module.labels.prefix}.env"
  content  = "DATABASE_URL=${var.database_url}\n"
}
