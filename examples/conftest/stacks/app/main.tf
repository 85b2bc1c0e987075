terraform {
  required_version = ">= 1.5"
}

# Make it "huge", and the policy denies the plan.
resource "terraform_data" "server" {
  input = {
    size = "small"
  }
}
