"""MRI results and validations in words, pictures and exports."""
