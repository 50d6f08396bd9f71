package config

import (
	"runtime"
	"slices"
	"strings"
)

// Env is a process environment.
type Env map[string]string

// EnvOf reads NAME=value pairs, as os.Environ gives them.
func EnvOf(pairs []string) Env {
	env := make(Env, len(pairs))
	for _, pair := range pairs {
		if name, value, ok := strings.Cut(pair, "="); ok && name != "" {
			env[name] = value
		}
	}
	return env
}

// Get returns a variable's value, or "" where it is unset.
func (e Env) Get(name string) string {
	return e[e.spelling(name)]
}

// List returns sorted NAME=value pairs.
func (e Env) List() []string {
	pairs := make([]string, 0, len(e))
	for name, value := range e {
		pairs = append(pairs, name+"="+value)
	}
	slices.Sort(pairs)
	return pairs
}

// spelling gives the key that holds name: Windows ignores case.
func (e Env) spelling(name string) string {
	if _, exact := e[name]; !exact && runtime.GOOS == "windows" {
		for key := range e {
			if strings.EqualFold(key, name) {
				return key
			}
		}
	}
	return name
}
