package agent

func (s *Server) viewsPart() part { return part{} }
