from .dispatch import survival as survival
from .intervals import forest as forest
