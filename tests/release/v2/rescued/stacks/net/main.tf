terraform {
  backend "local" {
    path = "former.tfstate"
  }
}

resource "terraform_data" "vpc" {
  input = { cidr = "10.0.0.0/16" }
}

output "vpc" {
  value = terraform_data.vpc.id
}

output "cidr" {
  value = terraform_data.vpc.input.cidr
}
