package agent

func (s *Server) editPart() part { return part{} }
