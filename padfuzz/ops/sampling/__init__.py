"""The meanings and features of the ops that read their input at coordinates which an operand gives."""
