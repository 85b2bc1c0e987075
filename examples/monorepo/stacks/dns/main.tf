terraform {
  required_providers {
    random = {
      source  = "hashicorp/random"
      version = "~> 3.6"
    }
  }
}

variable "domain" {
  type = string
}

resource "random_id" "zone" {
  byte_length = 6
  keepers     = module.labels.tags
}

output "zone" {
  value = { id = random_id.zone.hex, name = var.domain }
}
