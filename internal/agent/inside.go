package agent

func (s *Server) insidePart() part { return part{} }
