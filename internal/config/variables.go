package config

// Forms is a set of ways to write a variable.
type Forms uint
