package config

// Settings is the user's policy, from the settings file.
type Settings struct {
	Include, Exclude, Deny []string
	// Permissions maps mcp.<server> or mcp.<server>.<tool> to allow, ask or deny.
	Permissions map[string]string
	PinTools    bool
	SkillDirs   []string
	// EnvAllowlist is nil where the user has set none.
	EnvAllowlist       []string
	AllowValueCommands bool
}
