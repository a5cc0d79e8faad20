namespace "prod-*" {
  policy       = "write"
  capabilities = ["alloc-node-exec", "host-volume-write"]
}
namespace "default" {
  variables {
    path "project/*/b" { capabilities = ["read", "destroy"] }
    path "*" { capabilities = ["deny"] }
  }
}
node { policy = "read" }
agent { policy = "deny" }
operator { capabilities = ["keyring-read"] }
host_volume "*" { policy = "write" }
node_pool "a_b" { capabilities = ["delete"] }
plugin { policy = "list" }
quota { policy = "scale" }
sentinel { policy = "read" }
