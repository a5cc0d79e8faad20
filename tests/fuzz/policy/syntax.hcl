# one
// two
/* three */
namespace a "b" { policy = "\x72\145\u0061\U00000064", }
node = { policy = "read", é = [1, -2.5e3, 0x1F, true, [], { a = "${b "c"}" },] }
note = <<-END
  text
  END
