# Unusual keys and text, and a driver configuration of every JSON type, which the driver refuses.
job "odd-é" {
  namespace = "dev"
  type      = "batch"
  priority  = 7
  meta = {
    "team"    = "Zoë & Σίσυφος"
    "a.b/c~d" = "/var/tmp"
    "empty"   = ""
    "not"     = "line one\nline \"two\" \\ `three`"
    "7"       = "0x2e"
    "nul"     = "a\u0000b"
  }
  parameterized {
    payload = "optional"
  }
  affinity {
    attribute = "${attr.kernel.name}"
    value     = "plan9"
    weight    = -50
  }
  spread {
    attribute = "${node.datacenter}"
    target "dc1" {
      percent = 70
    }
  }
  reschedule {
    attempts = 0
  }
  group "any" {
    restart {
      attempts = 0
    }
    task "in" {
      driver = "raw_exec"
      config {
        command = "/bin/true"
        whole   = 16
        real    = -1.5
        flag    = true
        mixed   = ["a", 1, 2.5, false, "16"]
        holes   = ["a", null, ["b"], "c"]
        nested  = { list = [{ k = "v" }], text = "", none = null }
      }
      template {
        data        = "text"
        destination = "local/text"
        uid         = 0
      }
    }
  }
}
