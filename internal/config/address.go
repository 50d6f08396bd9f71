package config

// Address expands what identifies a remote server's login. It runs nothing.
func (s *Server) Address(around Surroundings) (url string, auth Auth) {
	x := expansion{Surroundings: around, server: s}
	return x.url(), x.auth()
}
