package agent

func (s *Server) cronPart() part { return part{} }
