terraform {
  required_version = ">= 1.5"
}

resource "terraform_data" "network" {
  input = "10.0.0.0/16"
}

output "id" {
  value = terraform_data.network.id
}
