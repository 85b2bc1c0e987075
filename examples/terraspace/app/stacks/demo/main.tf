terraform {
  required_version = ">= 1.5"
}

variable "name" {
  type = string
}

variable "retention_days" {
  type = number
}

module "bucket" {
  source         = "../../modules/bucket"
  name           = var.name
  retention_days = var.retention_days
}

output "bucket" {
  value = module.bucket.bucket
}
