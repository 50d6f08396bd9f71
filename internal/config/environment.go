package config

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/kitbag/kitbag/internal/redact"
)

// shortestSecret keeps values such as "true" and "8080" from being masked wherever they appear.
const shortestSecret = 8

// isBaseName reports whether a variable is one that programs need to run at all, and that reveals nothing.
func isBaseName(name string) bool {
	switch name = strings.ToUpper(name); name {
	case "PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TMP", "TEMP", "PWD", "OLDPWD", "LANG", "TZ",
		"EDITOR", "VISUAL", "HOSTNAME", "LC_ALL", "LC_CTYPE",
		"XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME",
		"USERPROFILE", "USERNAME", "APPDATA", "LOCALAPPDATA", "HOMEDRIVE", "HOMEPATH", "SYSTEMROOT", "SYSTEMDRIVE", "WINDIR",
		"COMSPEC", "PATHEXT", "PROGRAMFILES", "PROGRAMDATA", "PROCESSOR_ARCHITECTURE":
		return true
	}
	return false
}

// looksSecret judges a variable by its name, and by a password in a URL that it holds.
func looksSecret(name, value string) bool {
	upper := strings.ToUpper(name)
	switch {
	case isBaseName(name), upper == "KITBAG_CREDENTIALS": // That one only chooses where logins are kept.
		return false
	case redact.SecretName(name), upper == "DATABASE_URL", upper == "KUBECONFIG", upper == "SSH_AUTH_SOCK":
		return true
	case strings.HasSuffix(upper, "_PROXY"):
		return false // Without it a server behind a proxy reaches nothing.
	}
	for _, prefix := range []string{"AZURE_", "GCP_", "FIREBASE_", "HEROKU_", "VAULT_", "DOCKER_AUTH", "KITBAG_INPUT_"} {
		if strings.HasPrefix(upper, prefix) {
			return true
		}
	}
	if parsed, err := url.Parse(value); err == nil {
		_, hasPassword := parsed.User.Password()
		return hasPassword
	}
	return false
}

// Inheritance says how much of our environment the server asks for, or else is due for where it comes from.
func (s *Server) Inheritance() Inheritance {
	if s.Origin.Repository || s.Tier == TierSkill {
		return cmp.Or(s.Inherit, InheritNoSecrets)
	}
	return cmp.Or(s.Inherit, InheritAll)
}

// inherited gives the part of our environment that the server gets, and the secret names that it does not.
func (x *expansion) inherited() (env Env, withheld []string) {
	s := x.server
	inherit := s.Inheritance()
	env = make(Env, len(x.Env))
	for name, value := range x.Env {
		secret := looksSecret(name, value)
		passes := isBaseName(name) || !secret && inherit != InheritBase ||
			x.allowed(name) && (inherit == InheritAll || slices.Contains(s.PassEnv, name))
		switch {
		case passes:
			env[name] = value
			if secret && len(value) >= shortestSecret {
				x.secrets = append(x.secrets, value)
			}
		case secret && s.Env[name] == "":
			withheld = append(withheld, name)
		}
	}
	slices.Sort(withheld)
	return env, withheld
}
